(** The checker of values. A vector that no backup raises bounds the optimum from above, and one
    that a policy's backup does not lower bounds its value from below. The second is the first with
    the sign of the reward turned, so one argument serves both. *)

From Coq Require Import Lia Lqa.
From AbselVerify Require Export Returns Slicing.

Ltac as_rationals :=
  unfold Qcle, Qclt, Qcminus, Qcopp, Qcplus, Qcmult, frac, Q2Qc in *; cbn [this] in *;
  rewrite ?Qred_correct in *.

Definition at_least (p q : Qc) := match Qccompare q p with Gt => false | _ => true end.

Lemma at_least_sound p q : at_least p q = true -> q <= p.
Proof. unfold at_least. rewrite Qcle_alt. now destruct (Qccompare q p). Qed.

Section Bounds.
Context {X X' A : Type} `{Key X'} `{Key A} (M : mdp X A) (M' : mdp X' A) (part : X -> X').
Variables (discount : Qc) (horizon : option nat).

Definition vector := X' -> option Qc.
Definition inside (V : vector) x := match V x with Some _ => true | None => false end.
Definition entry (V : vector) x := match V x with Some v => v | None => 0 end.

Section Signed.
(** [choices t x] are the laws of the action that have to be tried. *)
Variables (sign : Qc) (choices : nat -> X' -> list (law A)) (margin : Qc).

Definition signed_backup (V : vector) (d : law (outcome X')) :=
  E d (fun o => sign * fst o + match snd o with Some x => discount * entry V x | None => 0 end).

(** The same, with the long numbers kept out of as many operations as can be. *)
Definition quick_backup (V : vector) (d : law (outcome X')) :=
  sign * E_quickly d fst
  + discount * E_quickly d (fun o => match snd o with Some x => entry V x | None => 0 end).

Lemma quick_backup_sound V d : quick_backup V d = signed_backup V d.
Proof.
  unfold quick_backup. rewrite !E_quickly_sound, <- !E_times, <- E_plus. apply E_ext.
  intros [r [x|]]; cbn [fst snd]; ring.
Qed.

Definition stays_inside V (d : law (outcome X')) :=
  forallb (fun o => match snd o with Some x => inside V x | None => true end) (map fst d).

Definition check_choice (V : vector) x v (choice : law A) :=
  let steps := push (step M' x) choice in
  check_law choice && forallb (on_offer M' x) (map fst choice)
  && forallb (stays_inside V) (map fst steps) && at_least v (E steps (quick_backup V) + margin).

Definition check_layer t (here : index X' Qc) (later : vector) :=
  forallb (fun e => forallb (check_choice later (fst e) (snd e)) (choices t (fst e)))
    (entries here).

Definition check_first (V : vector) bound :=
  let first := start M' in forallb (inside V) (map fst first) && at_least bound (E first (entry V)).

Definition layer (layers : list (index X' Qc)) n t : vector :=
  if Nat.eqb t n then fun _ => Some 0 else search (nth t layers Leaf).

(** Under a horizon there is a layer for each step. Without one there is a single layer, which each
    backup misses by [margin]: after [patience] steps, that outweighs the least entry. *)
Definition check_bound (layers : list (index X' Qc)) (patience : N) (bound : Qc) :=
  at_least margin 0 &&
  match horizon with
  | Some n =>
      check_first (layer layers n 0) bound
      && forallb (fun t => check_layer t (nth t layers Leaf) (layer layers n (S t))) (seq 0 n)
  | None =>
      let V := nth 0 layers Leaf in
      check_first (search V) bound && (check_layer 0 V (search V)
      && forallb (fun e => at_least (snd e + frac (Z.of_N patience) 1 * margin) 0) (entries V))
  end.

(** Vectors for the times 0 to [n], each with an allowance that is 0 at first. *)
Record ladder n (V : nat -> vector) (extra : nat -> Qc) bound := {
  top : check_first (V O) bound = true /\ extra O = 0;
  rungs : forall t x v choice, (t < n)%nat -> V t x = Some v ->
    In choice (choices (clock horizon t) x) -> check_choice (V (S t)) x v choice = true;
  allowance : forall t, 0 <= extra t /\ extra (S t) <= extra t + margin;
  bottom : forall x v, V n x = Some v -> 0 <= v + extra n }.

Lemma layer_sound t here later x v choice : check_layer t here later = true ->
  search here x = Some v -> In choice (choices t x) -> check_choice later x v choice = true.
Proof.
  unfold check_layer. rewrite forallb_forall. intros Hall Hx%search_entries%Hall.
  rewrite forallb_forall in Hx. apply Hx.
Qed.

Lemma check_bound_ladder layers patience bound : check_bound layers patience bound = true ->
  in_the_end horizon (fun n => exists V extra, ladder n V extra bound).
Proof.
  unfold check_bound. intros [Hmargin%at_least_sound Hrest]%andb_prop.
  destruct horizon as [n|] eqn:Hh; apply andb_prop in Hrest as [Hfirst Hlayers].
  - exists (layer layers n), (fun _ => 0). split; [easy|..]; rewrite ?Hh.
    + intros t x v choice Ht. unfold layer at 1. destruct (Nat.eqb_spec t n); [lia|].
      rewrite forallb_forall in Hlayers. apply layer_sound, Hlayers, in_seq. lia.
    + intros _. split; as_rationals; lra.
    + unfold layer. rewrite Nat.eqb_refl. now intros x v [= <-].
  - apply andb_prop in Hlayers as [Hlayer Hleast]. exists (N.to_nat patience). intros n Hn.
    set (late := fun t => Z.max 0 (Z.of_nat t + Z.of_N patience - Z.of_nat n)).
    exists (fun _ => search (nth 0 layers Leaf)), (fun t => frac (late t) 1 * margin).
    split; rewrite ?Hh.
    + split; [easy|]. replace (late O) with 0%Z by (unfold late; lia). apply Qcmult_0_l.
    + intros t x v choice _. now apply layer_sound.
    + intros t. assert (Hlow : (0 <= late t # 1)%Q) by (unfold Qle, late; cbn [Qnum Qden]; lia).
      assert (Hhigh : (late (S t) # 1 <= (late t # 1) + 1)%Q)
        by (unfold Qle, Qplus, late; cbn [Qnum Qden]; lia).
      clear - Hlow Hhigh Hmargin. as_rationals.
      set (p := late t # 1) in *. set (q := late (S t) # 1) in *. split; nra.
    + intros x v Hx%search_entries. rewrite forallb_forall in Hleast.
      replace (late n) with (Z.of_N patience) by (unfold late; lia).
      apply at_least_sound, (Hleast _ Hx).
Qed.

Hypotheses (Hvalid : valid M) (Hproject : projects M M' part).
Hypothesis Hdiscount : 0 <= discount <= 1.

Lemma successors_inside V x a r x' : on_offer M x a = true ->
  stays_inside V (step M' (part x) a) = true -> possible (step M x a) (r, Some x') ->
  inside V (part x') = true.
Proof.
  unfold stays_inside. rewrite forallb_forall. intros Ha Hall Hx.
  apply (Hall (observe part (r, Some x'))), (possible_through (step M x a)); try easy;
    [now apply Hvalid | apply Hproject].
Qed.

Lemma backup_bounded V x a extra later : on_offer M x a = true -> 0 <= extra ->
  (forall r x', possible (step M x a) (r, Some x') ->
    sign * later r x' <= entry V (part x') + extra) ->
  sign * backup discount (step M x a) later <= signed_backup V (step M' (part x) a) + extra.
Proof.
  intros Ha%(proj2 Hvalid) Hextra Hlater. unfold backup, signed_backup.
  rewrite <- (same_step _ _ _ Hproject), <- (E_sure _ extra Ha), <- E_plus, <- E_times.
  apply E_monotone; [apply Ha|]. destruct Hdiscount as [Hlow Hhigh].
  intros [r [x'|]] Hx; cbn [observe fst snd option_map]; [specialize (Hlater r x' Hx)|];
    as_rationals; nra.
Qed.

Lemma choice_sound V x v choice : check_choice V (part x) v choice = true ->
  is_law choice /\
  (forall a, possible choice a -> on_offer M x a = true /\
     forall r x', possible (step M x a) (r, Some x') -> inside V (part x') = true) /\
  forall extra later, 0 <= extra ->
    (forall a r x', possible choice a -> possible (step M x a) (r, Some x') ->
       sign * later a r x' <= entry V (part x') + extra) ->
    sign * E choice (fun a => backup discount (step M x a) (later a)) + margin <= v + extra.
Proof.
  unfold check_choice. rewrite !andb_true_iff, !forallb_forall, E_push.
  rewrite (E_ext choice _ _ (fun a => quick_backup_sound V (step M' (part x) a))).
  intros [[[Hlaw%check_law_sound Hoffers] Hinside] Hv%at_least_sound].
  assert (Hoffer : forall a, possible choice a -> on_offer M x a = true).
  { intros a Ha. unfold on_offer. rewrite (same_offers _ _ _ Hproject). now apply Hoffers. }
  split; [easy|]. split.
  - intros a Ha. split; [auto|]. intros r x'. apply successors_inside; [auto|]. apply Hinside.
    now apply possible_pushed.
  - intros extra later Hextra Hlater.
    assert (Hsum : sign * E choice (fun a => backup discount (step M x a) (later a))
                   <= E choice (fun a => signed_backup V (step M' (part x) a)) + extra).
    { rewrite <- (E_sure _ extra Hlaw), <- E_plus, <- E_times. apply E_monotone; [apply Hlaw|].
      intros a Ha. apply backup_bounded; auto. }
    clear - Hsum Hv. as_rationals. lra.
Qed.

Lemma first_sound V bound f : check_first V bound = true ->
  (forall x, possible (start M) x -> inside V (part x) = true) /\
  ((forall x, possible (start M) x -> sign * f x <= entry V (part x)) ->
    sign * E (start M) f <= bound).
Proof.
  intros [Hall Hbound%at_least_sound]%andb_prop. rewrite forallb_forall in Hall. split.
  - intros x Hx. apply Hall, (possible_through (start M)); [apply Hvalid | apply Hproject | easy].
  - intros Hf. eapply Qcle_trans; [|exact Hbound].
    rewrite <- (same_start _ _ _ Hproject), <- E_times.
    apply E_monotone; [apply Hvalid | easy].
Qed.
End Signed.

Lemma inside_entry V x : inside V x = true -> V x = Some (entry V x).
Proof. unfold inside, entry. now destruct (V x). Qed.

Lemma in_the_end_weaken (P Q : nat -> Prop) :
  (forall n, P n -> Q n) -> in_the_end horizon P -> in_the_end horizon Q.
Proof. intros HPQ. destruct horizon; [apply HPQ|]. intros [first Hfirst]. exists first. auto. Qed.

Hypotheses (Hvalid : valid M) (Hproject : projects M M' part) (Hdiscount : 0 <= discount <= 1).

Definition check_ceiling margin layers :=
  check_bound 1 (fun _ x => map surely (offers M' x)) margin (map indexed layers).

Theorem check_ceiling_sound margin layers patience high :
  check_ceiling margin layers patience high = true -> optimum_at_most M discount horizon high.
Proof.
  intros Hcheck%check_bound_ladder. revert Hcheck. apply in_the_end_weaken.
  intros n (V & extra & [[Hfirst Hzero] Hrungs Hextra Hbottom]) pi Hpi.
  assert (Hall : forall k t past x, (t + k = n)%nat -> inside (V t) (part x) = true ->
    legal M pi k past x -> 1 * earned M discount pi k past x <= entry (V t) (part x) + extra t).
  { induction k as [|k IH]; intros t past x Ht Hx%inside_entry Hlegal.
    { replace n with t in * by lia. now apply (Hbottom (part x)). }
    destruct Hlegal as [Hlaw Hlegal]. cbn [earned].
    rewrite <- E_times, <- (E_sure _ (_ + extra t) Hlaw). apply E_monotone; [apply Hlaw|].
    intros a [Ha Hlater]%Hlegal.
    edestruct (choice_sound 1 margin Hvalid Hproject Hdiscount (V (S t)) x)
      as (_ & Hinside & Hbackup).
    { apply (Hrungs t _ _ (surely a) ltac:(lia) Hx), in_map, member_In.
      now rewrite <- (same_offers _ _ _ Hproject). }
    specialize (Hbackup (extra (S t)) (fun a r => earned M discount pi k ((x, a, r) :: past))).
    rewrite E_surely in Hbackup. eapply Qcle_minus_iff.
    assert (Hdone := Hbackup (proj1 (Hextra _))). clear Hbackup. lapply Hdone.
    - destruct (Hextra t) as [_ Hgrow]. clear - Hgrow. intros. as_rationals. lra.
    - intros a' r x' [<-|[]] Hx'. apply IH; [lia | | now apply Hlater].
      now apply (proj2 (Hinside a (or_introl eq_refl)) r). }
  destruct (first_sound 1 Hvalid Hproject _ _ (earned M discount pi n []) Hfirst)
    as [Hinside Hbound].
  rewrite <- (Qcmult_1_l (return_of _ _ _ _)). apply Hbound. intros x Hx.
  rewrite <- (Qcplus_0_r (entry _ _)), <- Hzero. apply Hall; auto.
Qed.

Context {Y : Type} (view' : X' -> Y).

Definition check_floor (policy : nat -> Y -> law A) margin layers patience low :=
  check_bound (- (1)) (fun t x => [policy t (view' x)]) margin
    (map (fun pairs => indexed (map (fun e => (fst e, - snd e)) pairs)) layers) patience (- low).

Theorem check_floor_sound pi policy margin layers patience low :
  (forall past x, pi past x = policy (clock horizon (length past)) (view' (part x))) ->
  check_floor policy margin layers patience low = true -> earns_at_least M discount horizon pi low.
Proof.
  intros Hpi Hcheck%check_bound_ladder. revert Hcheck. apply in_the_end_weaken.
  intros n (V & extra & [[Hfirst Hzero] Hrungs Hextra Hbottom]).
  assert (Hall : forall k past x, (length past + k = n)%nat ->
    inside (V (length past)) (part x) = true -> legal M pi k past x /\
    - (1) * earned M discount pi k past x
      <= entry (V (length past)) (part x) + extra (length past)).
  { induction k as [|k IH]; intros past x Ht Hx%inside_entry; set (t := length past) in *.
    { split; [easy|]. replace n with t in * by lia. now apply (Hbottom (part x)). }
    edestruct (choice_sound (- (1)) margin Hvalid Hproject Hdiscount (V (S t)) x)
      as (Hlaw & Hinside & Hbackup).
    { apply (Hrungs t _ _ (pi past x) ltac:(lia) Hx). left. now rewrite Hpi. }
    assert (Hlater := fun a r x' Ha Hx' =>
      IH ((x, a, r) :: past) x' ltac:(cbn [length]; lia) (proj2 (Hinside a Ha) r x' Hx')).
    split.
    - split; [easy|]. intros a Ha. split; [now apply Hinside|]. intros r x' Hx'. now apply Hlater.
    - specialize (Hbackup (extra (S t)) (fun a r => earned M discount pi k ((x, a, r) :: past))
        (proj1 (Hextra _)) (fun a r x' Ha Hx' => proj2 (Hlater a r x' Ha Hx'))).
      destruct (Hextra t) as [_ Hgrow]. cbn [earned]. clear - Hgrow Hbackup. as_rationals. lra. }
  destruct (first_sound (- (1)) Hvalid Hproject _ _ (earned M discount pi n []) Hfirst)
    as [Hinside Hbound].
  split; [intros x Hx; apply Hall; auto|]. lapply Hbound.
  - unfold return_of. clear. intros. as_rationals. lra.
  - intros x Hx. rewrite <- (Qcplus_0_r (entry _ _)), <- Hzero. apply (Hall n []); auto.
Qed.
End Bounds.

Definition check_loss (low high : Qc) (most : limit) :=
  match most with
  | Amount q => at_least q (high - low)
  | Share q => at_least q 0 &&
      (at_least low 0 && at_least (q * high) (high - low)
       || at_least 0 high && at_least (q * - high) (high - low))
  end.

Lemma in_the_end_both horizon (P Q : nat -> Prop) :
  in_the_end horizon P -> in_the_end horizon Q -> in_the_end horizon (fun n => P n /\ Q n).
Proof.
  destruct horizon; [easy|]. intros [first HP] [second HQ]. exists (first + second)%nat.
  split; [apply HP | apply HQ]; lia.
Qed.

Theorem check_loss_sound {X A} `{Key A} (M : mdp X A) discount horizon pi low high most :
  optimum_at_most M discount horizon high -> earns_at_least M discount horizon pi low ->
  check_loss low high most = true -> close_to_best M discount horizon pi most.
Proof.
  intros Hhigh Hlow Hcheck.
  assert (Hgap : forall best own, best <= high -> low <= own -> best - own <= allowed most best).
  { clear Hhigh Hlow. intros best own Hbest Hown. destruct most as [q|q]; cbn [allowed].
    { apply at_least_sound in Hcheck. as_rationals. lra. }
    apply andb_prop in Hcheck as [Hq%at_least_sound Hcases%orb_prop]. unfold magnitude.
    destruct Hcases as [Hcase|Hcase];
      apply andb_prop in Hcase as [?%at_least_sound ?%at_least_sound];
      destruct (Qclt_le_dec best 0), (Qclt_le_dec q 1); as_rationals; nra. }
  generalize (in_the_end_both _ _ _ Hhigh Hlow). apply in_the_end_weaken.
  intros n (Hbest & Hlawful & Hown). auto.
Qed.

Theorem keep_sound {X A Y} `{Key A} (M : mdp X A) discount horizon (view : X -> Y) policy
    low high most :
  earns_at_least M discount horizon (memoryless view horizon policy) low ->
  optimum_at_most M discount horizon high -> check_loss low high most = true ->
  loses_at_most M discount horizon view most.
Proof. exists policy. eauto using check_loss_sound. Qed.

Definition is_discount (discount : Qc) := at_least discount 0 && at_least 1 discount.

Lemma is_discount_sound discount : is_discount discount = true -> 0 <= discount <= 1.
Proof. now intros [?%at_least_sound ?%at_least_sound]%andb_prop. Qed.

(** A policy as a table for each time. *)
Definition policy_of {Y A} `{Key Y} (tables : list (list (Y * law A))) : nat -> Y -> law A :=
  let tables := map indexed tables in fun t => search_or [] (nth t tables Leaf).

(** On rules: the vectors are over a slice, and the claim is about the whole model. *)
Theorem sliced_ceiling_sound m live discount horizon margin layers patience high :
  closed m live && is_discount discount
  && check_ceiling (sliced m live) discount horizon margin layers patience high = true ->
  optimum_at_most (meaning m) discount horizon high.
Proof.
  intros [[Hclosed%slice_projects Hdiscount%is_discount_sound]%andb_prop Hcheck]%andb_prop.
  exact (check_ceiling_sound _ _ _ _ _ (meaning_valid m) Hclosed Hdiscount _ _ _ _ Hcheck).
Qed.

(** The policy reads the entries of the abstraction at which [mask] is true. *)
Theorem sliced_floor_sound m live shown mask discount horizon policy margin layers patience low :
  check_slice m live (masked mask shown) && is_discount discount
  && check_floor (sliced m live) discount horizon (sliced_view live (masked mask shown))
       policy margin layers patience low = true ->
  earns_at_least (meaning m) discount horizon
    (memoryless (view_of shown) horizon (fun t y => policy t (masked mask y))) low.
Proof.
  intros [[[Hclosed%slice_projects Hshown]%andb_prop Hdiscount%is_discount_sound]%andb_prop
    Hcheck]%andb_prop.
  refine (check_floor_sound _ _ _ _ _ (meaning_valid m) Hclosed Hdiscount _ _ _ _ _ _ _ _ Hcheck).
  intros past x. rewrite <- (sliced_view_sound _ _ x Hshown). unfold memoryless, view_of.
  now rewrite masked_map.
Qed.

(** On a model that is taken as it is, such as one given by tables. *)
Section Whole.
Context {X A Y : Type} `{Key X} `{Key A} (M : mdp X A) (view : X -> Y) (Hvalid : valid M).

Theorem whole_ceiling_sound discount horizon margin layers patience high :
  is_discount discount && check_ceiling M discount horizon margin layers patience high = true ->
  optimum_at_most M discount horizon high.
Proof.
  intros [Hdiscount%is_discount_sound Hcheck]%andb_prop.
  exact (check_ceiling_sound _ _ _ _ _ Hvalid (projects_itself M) Hdiscount _ _ _ _ Hcheck).
Qed.

Theorem whole_floor_sound discount horizon policy margin layers patience low :
  is_discount discount && check_floor M discount horizon view policy margin layers patience low
    = true ->
  earns_at_least M discount horizon (memoryless view horizon policy) low.
Proof.
  intros [Hdiscount%is_discount_sound Hcheck]%andb_prop.
  exact (check_floor_sound _ _ _ _ _ Hvalid (projects_itself M) Hdiscount view _ _ _ _ _ _
           (fun _ _ => eq_refl) Hcheck).
Qed.
End Whole.
