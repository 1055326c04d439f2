(** The factored MDP: components and rules, and their meaning as an [mdp]. With Operators.v, this
    is all that has to be read to know what a model that is exported as rules means. *)

From AbselVerify Require Export Markov Operators.

Definition component := positive.

Inductive var := Now (c : component) | Next (c : component) | Local (k : positive)
               | Action | Reward | Ended.

Definition code v : positive :=
  match v with
  | Action => 1 | Reward => 2 | Ended => 3 | Now c => c~0~0 | Next c => c~0~1 | Local k => k~1~0
  end%positive.

Definition env := var -> value.
Definition update (e : env) v u : env := fun w => if Pos.eqb (code w) (code v) then u else e w.

(** Each occurrence of a draw is independent of all others. Only variables carry a draw from one
    place to another. *)
Inductive expr :=
| Const (v : value)
| Read (v : var)
| Unary (f : value -> value) (a : expr)
| Binary (f : binary) (a b : expr)
| Draw (weights : value -> law value) (a : expr)
| Pick (k : expr) (choices : list expr).

Definition picked {T} (f : expr -> T) (otherwise : T) :=
  fix go (choices : list expr) (n : nat) : T :=
    match choices, n with [], _ => otherwise | a :: _, O => f a | _ :: rest, S n => go rest n end.

Fixpoint eval (e : env) (a : expr) : law value :=
  match a with
  | Const u => surely u
  | Read v => surely (e v)
  | Unary f a => push f (eval e a)
  | Binary f a b => bind (eval e a) (fun u => push (f u) (eval e b))
  | Draw weights a => bind (eval e a) (fun u => checked (weights u))
  | Pick k choices =>
      bind (eval e k) (fun u => picked (eval e) (surely Fault) choices (position choices u))
  end.

(** For what may not draw: the available actions, and abstractions. *)
Fixpoint value_of (e : env) (a : expr) : value :=
  match a with
  | Const u => u
  | Read v => e v
  | Unary f a => f (value_of e a)
  | Binary f a b => f (value_of e a) (value_of e b)
  | Draw _ _ => Fault
  | Pick k choices => picked (value_of e) Fault choices (position choices (value_of e k))
  end.

Definition If c a b := Pick (Unary negation c) [a; b].
Definition List := fold_right (Binary prepend) (Const Nil).

(** An associative operator on any number of terms. *)
Fixpoint Fold f (terms : list expr) :=
  match terms with [] => Const Fault | [a] => a | a :: rest => Binary f a (Fold f rest) end.
Definition Any := fold_right (Binary either) (Const (truth false)).
Definition All := fold_right (Binary both) (Const (truth true)).

(** Rules are run in order. One that reads a [Next] or a [Local] has an arc within the step. *)
Definition rule : Type := var * expr.

Fixpoint run (rules : list rule) (e : env) : law env :=
  match rules with
  | [] => surely e
  | (v, a) :: rest => bind (eval e a) (fun u => run rest (update e v u))
  end.

(** [start_rules] set each [Now]. [step_rules] set each [Local] and [Next], [Reward] and [Ended]. *)
Record factored := Model {
  actions : list value;
  start_rules : list rule;
  step_rules : list rule;
  available : expr }.

Definition state := component -> value.

Definition blank : env := fun _ => Fault.
Definition inputs (x : state) (a : value) : env :=
  fun v => match v with Now c => x c | Action => a | _ => Fault end.
Definition state_at (time : component -> var) (e : env) : state := fun c => e (time c).

Definition outcome_of {X} (entered : state -> X) (e : env) : outcome X :=
  (number (e Reward), if holds (e Ended) then None else Some (entered (state_at Next e))).

Definition available_actions m x :=
  filter (fun a => holds (value_of (inputs x a) (available m))) (actions m).

(** No checker may compute with this: its [start] lists every joint draw. *)
Definition meaning (m : factored) : mdp state value := {|
  start := push (state_at Now) (run (start_rules m) blank);
  offers := available_actions m;
  step x a := push (outcome_of (fun x' => x')) (run (step_rules m) (inputs x a)) |}.

(** An abstraction is a list of expressions of the current state. *)
Definition view_of (shown : list expr) (x : state) : list value :=
  map (value_of (inputs x Fault)) shown.

(** The values that a variable may take. [Fault] is never among them. *)
Inductive bounds := Among (us : list value) | AnyNumber | AnyValue.

Definition is_within (b : bounds) u := u <> Fault /\
  match b with Among us => In u us | AnyNumber => is_number u = true | AnyValue => True end.

Definition gives (e : env) (a : expr) b := forall u, possible (eval e a) u -> is_within b u.

(** When the rules run from [e], each gives only what its variable may take. *)
Definition run_within (bounds_of : var -> bounds) rules e := forall earlier v a later e',
  rules = earlier ++ (v, a) :: later -> possible (run earlier e) e' -> gives e' a (bounds_of v).

Definition declared (values : list (component * list value)) v :=
  match v with
  | Now c | Next c => Among (lookup [] values c)
  | Reward | Ended => AnyNumber
  | _ => AnyValue
  end.

(** No rule fails or leaves its range: at the start, or in any state that can be reached. *)
Definition faultless m values shown :=
  run_within (declared values) (start_rules m) blank /\
  forall x, reachable (meaning m) x ->
    (forall a, In a (actions m) -> gives (inputs x a) (available m) AnyNumber) /\
    (forall a, In a (offers (meaning m) x) ->
       run_within (declared values) (step_rules m) (inputs x a)) /\
    (forall entry, In entry shown -> gives (inputs x Fault) entry AnyValue).

Fixpoint reads (a : expr) : list var :=
  match a with
  | Const _ => []
  | Read v => [v]
  | Unary _ a | Draw _ a => reads a
  | Binary _ a b => reads a ++ reads b
  | Pick k choices => reads k ++ flat_map reads choices
  end.

(** Typed constructors, which keep an exported file short and quick to read. *)
Definition gets (v : var) (a : expr) : rule := (v, a).
Definition weighted (x : list value) (w : Qc) := (x, w).
Definition alone (x : list value) := (x, surely x).

Lemma expr_induction (P : expr -> Prop) :
  (forall u, P (Const u)) -> (forall v, P (Read v)) -> (forall f a, P a -> P (Unary f a)) ->
  (forall f a b, P a -> P b -> P (Binary f a b)) -> (forall f a, P a -> P (Draw f a)) ->
  (forall k choices, P k -> Forall P choices -> P (Pick k choices)) -> forall a, P a.
Proof.
  intros HC HR HU HB HD HP. fix IH 1.
  intros [u|v|f a|f a b|f a|k choices];
    [apply HC | apply HR | apply HU, IH | apply HB; apply IH | apply HD, IH | apply HP;
      [apply IH|]].
  induction choices; constructor; [apply IH | assumption].
Qed.

Lemma picked_relates {S T} (R : S -> T -> Prop) f g x y choices :
  R x y -> Forall (fun a => R (f a) (g a)) choices ->
  forall n, R (picked f x choices n) (picked g y choices n).
Proof. intros Hxy. induction 1; intros [|n]; cbn; auto. Qed.

Lemma eval_is_law e a : is_law (eval e a).
Proof.
  induction a using expr_induction; cbn [eval];
    auto using surely_is_law, push_is_law, bind_is_law, checked_is_law.
  apply bind_is_law; [easy|]. intros u.
  apply (picked_relates (fun d _ => is_law d) _ (fun _ => tt) _ tt); [apply surely_is_law | easy].
Qed.

Lemma run_is_law rules : forall e, is_law (run rules e).
Proof.
  induction rules as [|[v a] rest IH]; intros e; [apply surely_is_law|].
  apply bind_is_law; auto using eval_is_law.
Qed.

Theorem meaning_valid m : valid (meaning m).
Proof. split; intros; apply push_is_law, run_is_law. Qed.

Lemma reads_suffice e e' a : (forall v, In v (reads a) -> e v = e' v) ->
  eval e a = eval e' a /\ value_of e a = value_of e' a.
Proof.
  induction a as [u|v|f a IH|f a b IHa IHb|f a IH|k choices IH Hchoices] using expr_induction;
    cbn [eval value_of reads]; intros Hsame.
  - easy.
  - now rewrite Hsame by now left.
  - now destruct (IH Hsame) as [-> ->].
  - destruct IHa as [-> ->]; [|destruct IHb as [-> ->]]; auto using in_or_app.
  - now destruct (IH Hsame) as [-> _].
  - destruct IH as [-> ->]; [auto using in_or_app|]. rewrite Forall_forall in Hchoices.
    split; [apply flat_map_ext; intros u; f_equal|]; apply (picked_relates eq); try easy;
      apply Forall_forall; intros a Ha; apply (Hchoices a Ha); intros v Hv;
      apply Hsame, in_or_app; right; apply in_flat_map; eauto.
Qed.
