(** Two kinds of tree for quick look-ups: tries over positive numbers, and search
    trees over keys. *)

From AbselVerify Require Export Keys.

Inductive tree (T : Type) := Leaf | Node (l : tree T) (x : T) (r : tree T).
Arguments Leaf {T}. Arguments Node {T}.

Section Tries.
Context {T : Type} (default : T).

Fixpoint fetch (t : tree T) (p : positive) {struct t} : T :=
  match t with
  | Leaf => default
  | Node l x r => match p with xH => x | xO p => fetch l p | xI p => fetch r p end
  end.

Fixpoint store (t : tree T) (p : positive) (u : T) {struct p} : tree T :=
  match t, p with
  | Leaf, xH => Node Leaf u Leaf
  | Leaf, xO p => Node (store Leaf p u) default Leaf
  | Leaf, xI p => Node Leaf default (store Leaf p u)
  | Node l _ r, xH => Node l u r
  | Node l x r, xO p => Node (store l p u) x r
  | Node l x r, xI p => Node l x (store r p u)
  end.

Lemma fetch_store p : forall t u q, fetch (store t p u) q = if Pos.eqb q p then u else fetch t q.
Proof. induction p; intros [|l x r] u [q|q|]; cbn; now rewrite ?IHp. Qed.
End Tries.

(** As sets: every member of [s] is in [t]. *)
Fixpoint within (s t : tree bool) : bool :=
  match s, t with
  | Leaf, _ => true
  | Node l x r, Leaf => negb x && within l Leaf && within r Leaf
  | Node l x r, Node l' x' r' => implb x x' && within l l' && within r r'
  end.

Lemma within_sound s : forall t p,
  within s t = true -> fetch false s p = true -> fetch false t p = true.
Proof.
  induction s as [|l IHl x r IHr]; [easy|].
  intros [|l' x' r'] [p|p|] [[Hx Hl]%andb_prop Hr]%andb_prop Hp; cbn in *; subst; auto.
  - now apply (IHr Leaf p).
  - now apply (IHl Leaf p).
Qed.

Fixpoint compare_trees {T} `{Key T} (s t : tree T) : comparison :=
  match s, t with
  | Leaf, Leaf => Eq | Leaf, _ => Lt | _, Leaf => Gt
  | Node l x r, Node l' x' r' =>
    compare x x' or_else (compare_trees l l' or_else compare_trees r r')
  end.

#[export, refine] Instance tree_key {T} `{Key T} : Key (tree T) := { compare := compare_trees }.
Proof.
  induction x as [|l IHl x r IHr]; intros [|l' x' r']; cbn; try easy.
  rewrite !both_eq, compare_eq, IHl, IHr. intuition congruence.
Defined.

(** Red-black trees (Okasaki). No proof needs them to be sorted or balanced: a search that goes
    astray only makes a checker refuse, or work longer. *)
Section Search.
Context {K V : Type} `{Key K}.

Definition index := tree (bool * (K * V)).

Fixpoint search (t : index) (key : K) : option V :=
  match t with
  | Leaf => None
  | Node l (_, (k, v)) r =>
      match compare key k with Eq => Some v | Lt => search l key | Gt => search r key end
  end.

Definition search_or default t key := match search t key with Some v => v | None => default end.

Fixpoint entries (t : index) : list (K * V) :=
  match t with Leaf => [] | Node l (_, e) r => entries l ++ e :: entries r end.

Lemma search_entries t key v : search t key = Some v -> In (key, v) (entries t).
Proof.
  induction t as [|l IHl [c [k w]] r IHr]; [easy|]. cbn. rewrite in_app_iff. cbn.
  destruct (compare key k) eqn:Hk; auto. apply compare_eq in Hk as ->. intros [= ->]. auto.
Qed.

Definition balanced (l : index) (top : bool * (K * V)) (r : index) : index :=
  let red a x b y c z d := Node (Node a (false, x) b) (true, y) (Node c (false, z) d) in
  if fst top then Node l top r else
  match l with
  | Node (Node a (true, x) b) (true, y) c
  | Node a (true, x) (Node b (true, y) c) => red a x b y c (snd top) r
  | _ =>
      match r with
      | Node (Node b (true, y) c) (true, z) d
      | Node b (true, y) (Node c (true, z) d) => red l (snd top) b y c z d
      | _ => Node l top r
      end
  end.

Fixpoint insert (e : K * V) (t : index) : index :=
  match t with
  | Leaf => Node Leaf (true, e) Leaf
  | Node l top r =>
      match compare (fst e) (fst (snd top)) with
      | Eq => t | Lt => balanced (insert e l) top r | Gt => balanced l top (insert e r)
      end
  end.

Definition added (t : index) e : index :=
  match insert e t with Node l (_, x) r => Node l (false, x) r | t => t end.

(** Of equal keys, the first stays. *)
Definition indexed (pairs : list (K * V)) : index := fold_left added pairs Leaf.

Lemma balanced_entries l top r : entries (balanced l top r) = entries l ++ snd top :: entries r.
Proof.
  unfold balanced. destruct top as [[] e]; [easy|]. cbn [fst snd].
  set (right := match r with Leaf => _ | _ => _ end).
  assert (Hright : entries right = entries l ++ e :: entries r).
  { unfold right. destruct r as [|[|? [[]] ?] [[]] [|? [[]] ?]]; cbn [entries];
      now repeat (rewrite <- app_assoc; cbn [app]). }
  clearbody right. destruct l as [|[|? [[]] ?] [[]] [|? [[]] ?]]; try exact Hright; cbn [entries];
    now repeat (rewrite <- app_assoc; cbn [app]).
Qed.

Lemma insert_entries e t : entries (insert e t) = entries t /\ In (fst e) (map fst (entries t)) \/
  exists front back, entries t = front ++ back /\ entries (insert e t) = front ++ e :: back.
Proof.
  induction t as [|l IHl [c e'] r IHr]; [right; now exists [], []|]. cbn [insert fst snd].
  destruct (compare _ _) eqn:Hk; rewrite ?balanced_entries; cbn [entries snd];
    rewrite map_app, in_app_iff; cbn [map In].
  - apply compare_eq in Hk. auto.
  - destruct IHl as [[-> ?]|(front & back & -> & ->)]; [auto|right].
    exists front, (back ++ e' :: entries r). now rewrite <- !app_assoc.
  - destruct IHr as [[-> ?]|(front & back & -> & ->)]; [auto|right].
    exists (entries l ++ e' :: front), back. now rewrite <- !app_assoc.
Qed.

Lemma indexed_entries pairs : incl (entries (indexed pairs)) pairs /\
  incl (map fst pairs) (map fst (entries (indexed pairs))).
Proof.
  unfold indexed. induction pairs as [|e pairs [Hsound Hwhole]] using rev_ind; [easy|].
  rewrite fold_left_app. cbn [fold_left]. set (t := fold_left added pairs Leaf) in *.
  replace (entries (added t e)) with (entries (insert e t))
    by (unfold added; now destruct (insert e t) as [|? [] ?]).
  destruct (insert_entries e t) as [[-> He]|(front & back & Ht & ->)]; rewrite ?Ht in *;
    split; intros x; (specialize (Hsound x) || specialize (Hwhole x));
    rewrite ?map_app, ?in_app_iff in *; cbn [map In]; intuition congruence.
Qed.
End Search.
Arguments index : clear implicits.

Section Listed.
Context {K : Type} `{Key K}.

(** [f], worked out once for each of [keys]. *)
Definition cached {V} (f : K -> V) (keys : list K) : K -> V :=
  let t := indexed (map (fun k => (k, f k)) keys) in
  fun k => match search t k with Some v => v | None => f k end.

Lemma cached_same {V} (f : K -> V) keys k : cached f keys k = f k.
Proof.
  unfold cached. destruct (search _ k) eqn:Hk; [|easy].
  now apply search_entries, indexed_entries, in_map_iff in Hk as (k' & [= -> <-] & _).
Qed.

Definition among (keys : list K) : K -> bool :=
  let t := indexed (map (fun k => (k, true)) keys) in search_or false t.

Lemma among_sound keys k : among keys k = true -> In k keys.
Proof.
  unfold among, search_or. destruct (search _ k) eqn:Hk; [|easy].
  now apply search_entries, indexed_entries, in_map_iff in Hk as (k' & [= -> _] & ?).
Qed.

Definition distinct (keys : list K) := map fst (entries (indexed (map (fun k => (k, tt)) keys))).

Lemma distinct_whole keys k : In k keys -> In k (distinct keys).
Proof. intros Hk. apply indexed_entries. now rewrite map_map, map_id. Qed.
End Listed.
